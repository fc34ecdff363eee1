scheduling:
  queue_order:
    use: small_first:SmallFirst
    options: {patience: 86400}
