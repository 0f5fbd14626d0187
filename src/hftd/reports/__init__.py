"""Tables, figures and the HTML page, from a finished result's JSON."""
