"""What backends share: boxes, a program that runs pass by pass, and what is known of oneMKL."""
