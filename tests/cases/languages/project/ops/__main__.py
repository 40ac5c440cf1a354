from . import machines

machines.stop("web-1")
