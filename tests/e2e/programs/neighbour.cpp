// A library with nothing in it. Under other names, it also stands in for cuBLAS.
extern "C" int neighbour() { return 1; }
