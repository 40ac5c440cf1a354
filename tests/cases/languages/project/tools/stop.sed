s/.*/hcloud server poweroff &/e
