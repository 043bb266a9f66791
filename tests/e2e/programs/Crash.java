// Uses CUDA through JNI, recovers from the faults that a JVM lives on, and may then crash: Crash LIBRARY [crash]
public class Crash {
  static native int start();

  static native int read();

  static int recurse() {
    return recurse() + 1;
  }

  public static void main(String[] arguments) {
    System.load(arguments[0]);
    System.out.println(start());
    try {
      recurse();
    } catch (StackOverflowError expected) {
      System.out.println("caught");
    }
    if (arguments.length > 1) read();
  }
}
