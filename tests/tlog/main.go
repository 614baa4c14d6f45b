// Checks bundles with Go's own transparency-log packages, which share no code with Postroom.
//
//	go run main.go KEY.pem BUNDLE...
//
// Sealed bundles must be given in order, from the ledger's first. An export may come anywhere.
package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// The hashes of the tree over the sealed bundles so far, in tlog's order.
type stored []tlog.Hash

func (all stored) ReadHashes(indexes []int64) (found []tlog.Hash, _ error) {
	for _, index := range indexes {
		found = append(found, all[index])
	}
	return found, nil
}

func openCheckpoint(bundle string, key ed25519.PublicKey) (int64, tlog.Hash) {
	signed := must(os.ReadFile(filepath.Join(bundle, "checkpoint")))
	origin, _, _ := strings.Cut(string(signed), "\n")
	verifier := must(note.NewVerifier(must(note.NewEd25519VerifierKey(origin, key))))
	lines := strings.Split(must(note.Open(signed, note.VerifierList(verifier))).Text, "\n")
	return must(strconv.ParseInt(lines[1], 10, 64)), must(tlog.ParseHash(lines[2]))
}

func main() {
	block, _ := pem.Decode(must(os.ReadFile(os.Args[1])))
	key := must(x509.ParsePKIXPublicKey(block.Bytes)).(ed25519.PublicKey)
	var tree stored
	var leaves, roots, proofs int64
	for _, bundle := range os.Args[2:] {
		size, root := openCheckpoint(bundle, key)
		before := leaves
		lines := bufio.NewScanner(must(os.Open(filepath.Join(bundle, "ledger.jsonl"))))
		lines.Buffer(nil, 17<<20)
		for lines.Scan() {
			var line struct {
				N     int64
				Proof []string
				Entry json.RawMessage
			}
			check(json.Unmarshal(lines.Bytes(), &line))
			if line.Proof == nil {
				tree = append(tree, must(tlog.StoredHashes(leaves, line.Entry, tree))...)
				leaves++
				continue
			}
			proof := make(tlog.RecordProof, len(line.Proof))
			for index, hash := range line.Proof {
				copy(proof[index][:], must(hex.DecodeString(hash)))
			}
			check(tlog.CheckRecord(proof, size, root, line.N-1, tlog.RecordHash(line.Entry)))
			proofs++
		}
		check(lines.Err())
		if leaves > before {
			if size != leaves || root != must(tlog.TreeHash(leaves, tree)) {
				log.Fatalf("the checkpoint of %s is not that of the entries so far", bundle)
			}
			roots++
		}
	}
	fmt.Printf("%d roots and %d proofs hold\n", roots, proofs)
}
