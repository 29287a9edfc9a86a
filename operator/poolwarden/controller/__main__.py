"""python -m poolwarden.controller"""

import signal
import sys

if __name__ == "__main__":
    # A container's first process ignores a signal that it has no handler for, and the imports take a while.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    from poolwarden.controller.main import main

    main()
