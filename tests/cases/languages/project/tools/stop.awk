{ system("hcloud server poweroff " $1) }
