from subprocess import run


def stop(name):
    run(["az", "vm", "stop", "-n", name])
