PROGRAMS += $(OUT)/busy $(OUT)/busy-32 $(OUT)/operators

$(OUT)/busy $(OUT)/busy-32: control/busy.c sample.h
	mkdir -p $(@D)
	$(CC) $(CFLAGS) $(if $(findstring -32,$(@F)),-m32) -o $@ $< -ldl

$(OUT)/operators: control/operators.cpp sample.h
	mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -o $@ $<
