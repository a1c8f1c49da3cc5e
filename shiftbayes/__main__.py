from shiftbayes.cli.app import main

main()
