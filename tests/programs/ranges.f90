! Marks a range through NVTX's library, around the launches of opencl_plugin.cpp.
program ranges
  use iso_c_binding
  interface
    integer(c_int) function push(name) bind(c, name="nvtxRangePushA")
      import
      character(kind=c_char) :: name(*)
    end function
    integer(c_int) function pop() bind(c, name="nvtxRangePop")
      import
    end function
    integer(c_int) function run() bind(c)
      import
    end function
  end interface
  if (push("solve" // c_null_char) /= 0) error stop
  if (run() /= 0) error stop
  if (pop() /= 0) error stop
end program
