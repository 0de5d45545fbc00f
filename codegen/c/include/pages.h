// Zeroes many bytes of private memory. Linux drops the whole pages, and they take no room until they are written.
ROUTINE void clear_u8xN(u8 *to, i64 begin, i64 end) {
#ifdef __linux__
  extern int madvise(void *, __SIZE_TYPE__, int);
  enum { LARGEST_PAGE = 1 << 16, DO_NOT_NEED = 4 };
  const i64 first = begin + -(u64)(to + begin) % LARGEST_PAGE, last = end - (u64)(to + end) % LARGEST_PAGE;
  if (first < last && !madvise(to + first, last - first, DO_NOT_NEED)) {
    __builtin_memset(to + last, 0, end - last);
    end = first;
  }
#endif
  __builtin_memset(to + begin, 0, end - begin);
}
