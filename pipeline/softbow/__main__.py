from softbow.cli import main

main()
