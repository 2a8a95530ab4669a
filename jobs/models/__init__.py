"""What every task shares: tensors, distributed training, the registry and scoring."""
