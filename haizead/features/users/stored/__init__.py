"""What is stored of users. It needs no daemon, since `haizead token` and `haizead backup` use it too."""
