"""Records the tensor operations that would launch work on a GPU."""

from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.largest = [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if not operation.is_view:
            self.names.append(str(operation))
            self.largest = max(self.largest, *(t.numel() for t in tree_flatten(result)[0]))
        return result
