version: "3"
tasks:
  reboot: hcloud server reboot web-1
