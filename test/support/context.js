import { runInContext } from 'node:vm';
import { TestEnvironment } from 'jest-environment-node';

// Not `Date`, timers or `fetch`, which tests replace.
const builtIns = `Array, BigInt, Boolean, Buffer, Error, Function, JSON, Map, Math, Number, Object,
  Promise, Proxy, Reflect, RegExp, Set, String, Symbol, URL, URLSearchParams, WeakMap, WeakSet,
  encodeURIComponent, structuredClone`;

/**
 * In jest's context each use of a global is a call into Node and then through a proxy, which V8
 * cannot optimize. A constant of the same name is found first.
 */
export default class extends TestEnvironment {
  constructor(...parameters) {
    super(...parameters);
    runInContext(`const { ${builtIns} } = globalThis;`, this.getVmContext());
  }
}
