triage: [refund]
clerk:
  latency: 2
  replies:
    - call: find_order
      arguments: {order: A17}
    - Your money is on its way.
    - reply: Order A17 is refunded, and $40 will be back on your card this week.
      usd: 0.002
reviewer:
  - revise: name the order and the amount
  - approve
