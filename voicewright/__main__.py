from voicewright._cli import main

main()
