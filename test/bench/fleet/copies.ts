// Through the API server, 300,000 objects with their status and records take over a million writes.
// So the model's objects are copied as etcd stores them, under other namespaces and UIDs.
import { createHash } from 'node:crypto';
import pMap from 'p-map';
import { chunksOf } from '../../../functions/shared/runtime/discover.ts';
import { claimLabelValue } from '../../../functions/shared/storage/volume/record.ts';
import { namespaceName } from './model.ts';

const operationsPerTransaction = 128;
const encode = (bytes) => Buffer.from(bytes, 'latin1').toString('base64');
const decode = (text) => Buffer.from(text, 'base64').toString('latin1');

async function call(etcd, method, body) {
  const response = await fetch(`${etcd}/v3/kv/${method}`, {
    method: 'POST',
    body: JSON.stringify(body),
  });
  if (!response.ok) throw new Error(`etcd refused a ${method}: ${await response.text()}`);
  return response.json();
}

/** The stored objects of the model: those in its namespace, its ledger and its volumes. */
export async function readModel(etcd) {
  const everything = { key: encode('/registry/'), range_end: encode('/registry0') };
  const { kvs } = await call(etcd, 'range', everything);
  return kvs
    .map(({ key, value }) => ({ key: decode(key), value: decode(value) }))
    .filter(({ key }) => key.includes(namespaceName(0)) || key.includes('/persistentvolumes/'))
    .filter(({ key }) => !key.startsWith('/registry/events/'));
}

function renamer(index) {
  const uids = new Map();
  function uidFor(uid) {
    if (!uids.has(uid)) {
      const hex = createHash('md5').update(`${uid} ${index}`).digest('hex');
      // Records hold UIDs in order, so the first digits stay.
      const digits = uid.slice(0, 6) + hex.slice(6);
      uids.set(uid, digits.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'));
    }
    return uids.get(uid);
  }
  /** A volume's label holds a hash of its claim's namespace and name. */
  function relabelled(bytes) {
    const [, name] = /"claim":\{"namespace":"[^"]+","name":"([^"]+)"/.exec(bytes) ?? [];
    const labelIn = (namespace) => claimLabelValue(namespaceName(namespace), name);
    return name ? bytes.replaceAll(labelIn(0), labelIn(index)) : bytes;
  }
  return (bytes) =>
    relabelled(bytes)
      .replaceAll(namespaceName(0), namespaceName(index))
      .replace(/[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}/g, uidFor);
}

export async function writeCopies(etcd, model, indexes) {
  async function writeCopy(index) {
    const rename = renamer(index);
    const puts = model.map(({ key, value }) => ({
      request_put: { key: encode(rename(key)), value: encode(rename(value)) },
    }));
    for (const success of chunksOf(puts, operationsPerTransaction))
      await call(etcd, 'txn', { success });
  }
  await pMap(indexes, writeCopy, { concurrency: 3 });
}
