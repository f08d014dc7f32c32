"""Takes COUNT messages from a lasting session at PORT, writes nothing, and prints the seconds that took."""

import sys
import time

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

port, count = map(int, sys.argv[1:])
arrivals = []


def on_message(client, data, message):
    arrivals.append(time.perf_counter())
    if len(arrivals) == count:
        print(arrivals[-1] - arrivals[0])
        client.disconnect()


properties = Properties(PacketTypes.CONNECT)
properties.SessionExpiryInterval, properties.ReceiveMaximum = 3600, 65_535
client = Client(CallbackAPIVersion.VERSION2, "bare", protocol=MQTTv5)
client.on_message = on_message
client.connect("127.0.0.1", port, clean_start=False, properties=properties)
if not count:
    client.on_subscribe = lambda *_: client.disconnect()
    client.subscribe("site/+", 1)
client.loop_forever()
