// Community Solid Server has no option for its address, and would listen on every interface.
const { Server } = require('node:net');

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  const where = typeof port === 'number' ? [port, '127.0.0.1'] : [port];
  return listen.call(this, ...where, ...rest);
};
