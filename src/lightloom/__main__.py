from lightloom.cli.app import main

main()
