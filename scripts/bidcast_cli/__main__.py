from bidcast_cli.main import main

raise SystemExit(main())
