"""How a call reaches a backend: its checks, the bound call, and the handle that it runs on."""
