from xilkit.cli import main

raise SystemExit(main())
