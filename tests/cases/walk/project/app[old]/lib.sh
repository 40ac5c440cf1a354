stop() { hcloud server poweroff web-1; }
