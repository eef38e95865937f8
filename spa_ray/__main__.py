from spa_ray.cli import main

raise SystemExit(main())
