"""A hub of 40 partitions on the AMQP engine of Apache Qpid Proton. The argument is its port."""

import sys

from proton import UNDESCRIBED, Array, Data, Message, int32
from proton.handlers import MessagingHandler
from proton.reactor import Container


class Hub(MessagingHandler):
    def __init__(self):
        super().__init__(prefetch=3)
        self.senders = {}

    def on_start(self, event):
        event.container.listen(f"127.0.0.1:{sys.argv[1]}")

    def on_link_opening(self, event):
        link = event.link
        link.source.copy(link.remote_source)
        link.target.copy(link.remote_target)
        if link.is_sender:
            self.senders[link.remote_target.address] = link

    def on_message(self, event):
        request, body = event.message, None
        if request.properties["type"] == "com.microsoft:eventhub":
            body = {"partition_ids": Array(UNDESCRIBED, Data.STRING, *map(str, range(40)))}
        elif number := request.properties.get("partition"):
            body = {"begin_sequence_number": 0, "last_enqueued_sequence_number": int(number) * 10}
            body["is_partition_empty"] = False
        status = {"status-code": int32(200)}
        reply = Message(body, correlation_id=request.id, properties=status)
        self.senders[request.reply_to].send(reply)


Container(Hub()).run()
