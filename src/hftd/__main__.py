from hftd.cli import main

main()
