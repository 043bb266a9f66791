// Uses CUDA through JNI: Host PLUGIN fault|hang
public class Host {
  static native int run(long offset);

  static native int spin(int milliseconds);

  public static void main(String[] arguments) {
    System.load(arguments[0]);
    System.out.println(arguments[1].equals("fault") ? run(1L << 42) : spin(3000));
    // The JVM turns SIGSEGV into this exception, so its own signal handlers must still be there.
    try {
      Object nothing = arguments.length > 2 ? arguments : null;
      nothing.hashCode();
    } catch (NullPointerException expected) {
      System.out.println("caught");
    }
  }
}
