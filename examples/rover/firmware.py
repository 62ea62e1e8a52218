"""Stands in for a rover's microcontroller: a line protocol on a serial port.

It makes a pseudo-terminal, prints its path, and answers each line with one line:

    PLACE      put the rover somewhere new    ->  OK 01000100 0     eight sensors, and the bumper
    MOVE N     drive: N is 0 to 3             ->  OK 11000001 1
    STOP       cut the motors                 ->  OK

Its sensors are wrong one time in fifty, and its wheels slip.
"""

import os
import sys
import tty

import stepwire

host, device = os.openpty()
tty.setraw(device)
options = {"sensor_noise": 0.02, "slip": 0.15, "time_limit": 10**9, "telemetry": True}
with stepwire.make("robot", **options) as body, os.fdopen(host, "r+b", buffering=0) as port:
    body.reset(seed=int(sys.argv[1]) if sys.argv[1:] else None)
    body.step(0)
    print(os.ttyname(device), flush=True)
    for line in port:
        match line.split():
            case [b"PLACE"]:
                sensors, info = body.reset()
            case [b"MOVE", b"0" | b"1" | b"2" | b"3" as move]:
                sensors, *_, info = body.step(int(move))
            case words:
                port.write(b"OK\n" if words == [b"STOP"] else b"ERROR unknown command\n")
                continue
        port.write(f"OK {''.join(map(str, sensors))} {info['hit']:d}\n".encode())
