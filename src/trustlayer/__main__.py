from trustlayer.cli import main

main()
