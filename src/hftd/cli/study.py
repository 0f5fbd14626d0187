from hftd.cli.arguments import new_app

app = new_app("x")
