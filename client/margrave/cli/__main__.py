from margrave.cli import main

raise SystemExit(main())
