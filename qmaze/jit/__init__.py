"""Run the same Python source interpreted or compiled. All Numba and LLVM code is here."""
