from softbow.cli.app import main

main()
