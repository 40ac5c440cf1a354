require('./ship');
