from rollscope.cli import main

raise SystemExit(main())
