# Needs Debian's libgrpc++-dev, libprotobuf-dev and protobuf-compiler-grpc.
PROTO ?= ../../proto
BUILD ?= build
STUBS = $(BUILD)/stepwire/v1/environment
CXXFLAGS += -std=c++17 -I$(BUILD)

$(BUILD)/corridor: $(BUILD)/corridor.o $(STUBS).pb.o $(STUBS).grpc.pb.o
	$(CXX) $^ $(shell pkg-config --libs grpc++ protobuf) -o $@

$(BUILD)/corridor.o: corridor.cc $(STUBS).pb.cc
	$(CXX) $(CXXFLAGS) -Wall -c $< -o $@

$(STUBS).pb.cc $(STUBS).grpc.pb.cc &: $(PROTO)/stepwire/v1/environment.proto
	mkdir -p $(BUILD)
	protoc -I $(PROTO) --cpp_out=$(BUILD) --grpc_out=$(BUILD) \
		--plugin=protoc-gen-grpc=$(shell which grpc_cpp_plugin) $<
