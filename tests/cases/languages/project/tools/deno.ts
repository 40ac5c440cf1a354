await new Deno.Command('doctl', { args: ['account', 'get'] }).output();
