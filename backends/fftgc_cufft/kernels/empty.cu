// The module that sentinel.py unloads in order to wait for a device.

extern "C" __global__ void nothing() {}
