from sparkcf.cli import main

main()
