from stepwire.cli import main

main()
