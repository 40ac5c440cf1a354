# az vm stop
system('true');
print "az vm stop comes next\n";
