"""A client that logs in to a door on loopback, and leaves the rest of the protocol to a spec.

`raw_client.py PORT NAME KEY_FILE`. Both ways, a message is a length of four bytes and then a packet's payload.
"""
import os
import struct
import sys
import threading

import paramiko

FIRST_OF_THE_CONNECTION = 80  # RFC 4250, section 4.1.2

transport = paramiko.Transport(("127.0.0.1", int(sys.argv[1])))
read_message = transport.packetizer.read_message


def pass_on():
    while True:
        kind, message = read_message()
        if kind < FIRST_OF_THE_CONNECTION:
            return kind, message
        payload = bytes([kind]) + message.get_remainder()
        sys.stdout.buffer.write(struct.pack(">I", len(payload)) + payload)
        sys.stdout.buffer.flush()


transport.packetizer.read_message = pass_on
transport.connect(username=sys.argv[2], pkey=paramiko.Ed25519Key(filename=sys.argv[3]))
threading.Thread(target=lambda: (transport.join(), os._exit(0)), daemon=True).start()
while head := sys.stdin.buffer.read(4):
    transport.packetizer.send_message(paramiko.Message(sys.stdin.buffer.read(struct.unpack(">I", head)[0])))
