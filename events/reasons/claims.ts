import type { ReasonTable } from './reason.ts';

export const claimReasons = {
  ProtectionMissing: {
    severity: 'critical',
    meaning:
      'Claims have opted in to protection, and their disks are not held. The message says why.',
  },
  ProtectionEnding: {
    severity: 'warning',
    meaning:
      'A setting that protected disks has vanished. The old terms last until the date in the message.',
  },
  ClaimAtRisk: {
    severity: 'critical',
    meaning:
      'The claim or its volume can be lost without anyone meaning it. Its volume has been deleted, or an owner reference contradicts the policy of its set.',
  },
  ClaimTerminating: {
    severity: 'critical',
    meaning:
      'The claim has been deleted, and goes at the next restart of the pod that holds it. It can still be saved.',
  },
  ClaimDeleted: {
    severity: 'warning',
    meaning:
      'A claim is gone and its volume is quarantined. The message says until when, and how to bring it back.',
  },
  PurgeImminent: {
    severity: 'warning',
    meaning: 'The undo window of a quarantined volume ends within a day.',
  },
  PurgeStuck: {
    severity: 'warning',
    meaning: 'A volume is still there an hour after its purge, so its disk is still billed.',
  },
  PurgeConfirmed: { severity: 'info', meaning: 'A purged volume is gone.' },
  VolumeVanished: {
    severity: 'critical',
    meaning:
      'Someone deleted a quarantined PersistentVolume. The message names the disk that is left.',
  },
  AmbiguousClaim: {
    severity: 'warning',
    meaning: 'Two StatefulSets could own the claim, so it is left alone.',
  },
  OrphanedClaim: {
    severity: 'warning',
    meaning: 'Nothing uses the claim. The message says whether and when it will be quarantined.',
  },
  QuarantineBlocked: {
    severity: 'warning',
    meaning:
      'A claim that is to go cannot be quarantined, so it stays. The message says what holds it.',
  },
  QuarantineCapReached: {
    severity: 'critical',
    meaning:
      "More quarantines or purges are due than the cluster's hourly cap allows. The rest wait.",
  },
  QuarantinedClaimInUse: {
    severity: 'critical',
    meaning:
      'A pod took the claim just as it was deleted. Its volume is safe, but the claim goes with the pod.',
  },
  PurgeSuspended: {
    severity: 'critical',
    meaning:
      'A quarantined claim is wanted again, or an empty one has taken its name. The old volume is kept.',
  },
  RestoreUnfinished: {
    severity: 'warning',
    meaning: 'A restore was interrupted. Its volumes are kept until it is run again.',
  },
  VolumeRetained: {
    severity: 'info',
    meaning:
      "A volume stays for good: it was Retain before its quarantine, its manifest may say so, or it is a backup's copy of a quarantined one.",
  },
  OriginRecorded: { meaning: "Recorded a claim's set, with that set's policy and settings." },
  OwnerRemoved: {
    meaning: "Removed an owner reference that contradicted the set's retention policy.",
  },

  GuardAdded: {
    meaning: "Put the Namespace guard on a claim, so that Kubernetes' garbage collector leaves it.",
  },
  GuardRemoved: { meaning: 'Took the Namespace guard off a claim.' },
  ClaimReleased: { meaning: "Took kubetender's guard and records off a claim." },
  ClaimMarked: {
    meaning:
      'Marked a claim as orphaned, which starts its grace, or as one that a command removes.',
  },
  ClaimUnmarked: { meaning: 'Cleared the mark of a claim that is no longer to be collected.' },
  NamespaceProtected: { meaning: 'Opted a namespace in to protection, on request.' },
  HoldUpdated: {
    meaning: 'Made or changed the admission policy that holds volumes, or its binding.',
  },
  HoldRemoved: { meaning: 'Removed that policy or a binding of it, with no volume left held.' },
  VolumeProtected: {
    meaning: 'Saved a claim and its terms on its volume, which is held if the claim is deleted.',
  },
  VolumeUnprotected: {
    meaning: "Ended a volume's protection, or exempted it from that of its namespace.",
  },
  VolumeKept: { meaning: "Set a volume's reclaim policy to Retain, and saved its claim on it." },
  ClaimQuarantined: { meaning: 'Deleted a claim whose volume is kept.' },
  VolumeQuarantined: { meaning: 'Quarantined a volume whose claim is gone, which ends its hold.' },
  QuarantineCancelled: {
    meaning: 'Gave a volume its reclaim policy back, because its claim stays after all.',
  },
  PurgeRescheduled: {
    meaning: 'Stopped an undo window, started it afresh, or noted stronger terms for it.',
  },
  VolumePurged: {
    meaning:
      'Gave a quarantined volume its reclaim policy back, so that its provisioner deletes it.',
  },
  VolumeRebound: {
    meaning:
      'Left a quarantined volume Retain for good, for someone has bound it or its disk again.',
  },
  VolumeReserved: { meaning: 'Pointed a quarantined volume at the claim that is being restored.' },
  ClaimRecreated: {
    meaning: 'Made the claim that is being restored, or noted on it that it is restored.',
  },
  NamespaceRecreated: { meaning: 'Made the namespace of the claims that are being restored.' },
  ClaimPodDeleted: { meaning: 'Deleted a pod that held the claim that is being replaced.' },
  ClaimRestored: {
    meaning: 'A claim is bound to its old volume again, and the quarantine is over.',
  },
} as const satisfies ReasonTable;
