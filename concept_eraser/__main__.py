"""`python -m concept_eraser`, which is also what `accelerate launch -m` runs."""

import sys

from .cli import main

sys.exit(main())
