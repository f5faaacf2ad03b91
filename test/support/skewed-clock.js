// For `node --import`: puts the process's clock eight days ahead.
const real = Date;
const now = () => real.now() + 8 * 24 * 3600 * 1000;

globalThis.Date = new Proxy(real, {
  construct: (_, given) => (given.length > 0 ? new real(...given) : new real(now())),
  get: (_, name) => (name === 'now' ? now : real[name]),
});
