from stanchion.cli import main

main()
