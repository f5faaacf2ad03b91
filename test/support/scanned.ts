import { claim, workload } from './manifests.ts';
import { sized, storageClass } from './storage.ts';

/** Would run in a page, steer a terminal or start a command, if it were ever more than text. */
const hostile = `</script><img src=x onerror="document.title='run'">'$(echo run)\u001b[2J\u202e`;

const orphan = (namespace, name, storage, labels = {}) =>
  claim(namespace, name, {
    uid: `${namespace}-${name}`,
    labels,
    spec: { volumeName: name, ...sized('gp3', storage) },
  });

/** A dump with three orphans, an unpinned image, and one hostile setting. */
export const dump = JSON.stringify({
  apiVersion: 'v1',
  kind: 'List',
  items: [
    storageClass('gp3', 'ebs.csi.aws.com'),
    orphan('shop', 'old', '300Gi', { team: 'payments' }),
    orphan('shop', 'older', '100Gi'),
    orphan('blog', 'uploads', '100Gi', { team: `=1+1,"${hostile}` }),
    workload('Deployment', 'blog', 'web', { settings: { [hostile]: 'on', keep: hostile } }),
  ],
});
