#!/usr/bin/env perl
use strict;
my @names = ('web-1');
for my $at (0 .. $#names) { system('az', 'vm', 'stop', '-n', $names[$at]); }
